"""Type aliases for the arrays that pass between stages."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float32]
type Waveform = NDArray[np.float32]  # audio samples; 16 kHz mono unless stated otherwise
type YuvPlanes = tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]  # of one 4:2:0 video frame
