"""Checks on H.264, HEVC and MPEG-1/2 packets for data loss that FFmpeg's decoders conceal without reporting it.

A timestamp gap cannot distinguish a lost packet from a variable frame rate. The picture counters in the bitstream can.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

START_CODE = b"\0\0\1"
ZERO_RUN = bytes(8)  # emulation prevention allows at most two consecutive zero bytes in a NAL unit

# ITU-T H.264, table 7-1 and section 7.3.2.1.1.
NAL_TYPE_MASK = 0x1F
NAL_REF_IDC_MASK = 0x60
SLICE_NAL_TYPES = {1, 5}
SPS_NAL_TYPE = 7
METADATA_NAL_TYPES = set(range(6, 13))
PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
MAX_SLICE_HEADER_BYTES = 16  # enough to reach frame_num
MAX_SPS_BYTES = 1024

# ITU-T H.265, table 7-1, and ISO/IEC 14496-15.
HEVC_FIRST_METADATA_NAL_TYPE = 32
HVCC_LENGTH_SIZE_OFFSET = 21

# ITU-T H.262, section 6.2.3.
PICTURE_START_CODE = START_CODE + b"\0"
I_PICTURE = 1
B_PICTURE = 3
TEMPORAL_REFERENCE_MODULUS = 1024
MAX_CONSECUTIVE_B_PICTURES = 16


class PacketStatus(Enum):
    """The result of checking one packet."""

    NO_ERROR = auto()
    DATA_LOST = auto()  # this packet is incomplete, or a reference picture before it is missing
    METADATA_ONLY = auto()  # valid, although the decoder returns an error because it contains no picture


class BitReader:
    """Reads the payload of one H.264 NAL unit. Reading past its end raises ValueError."""

    def __init__(self, nal_unit: bytes) -> None:
        payload = nal_unit[1:].replace(b"\0\0\3", b"\0\0")
        self.value = int.from_bytes(payload)
        self.remaining_bit_count = 8 * len(payload)

    def read_bits(self, bit_count: int) -> int:
        """Read an unsigned integer of `bit_count` bits, u(n)."""
        if bit_count > self.remaining_bit_count:
            raise ValueError(f"cannot read {bit_count} bits: {self.remaining_bit_count} remain")
        self.remaining_bit_count -= bit_count
        field, self.value = divmod(self.value, 1 << self.remaining_bit_count)
        return field

    def read_unsigned(self) -> int:
        """Read an Exp-Golomb code, ue(v)."""
        leading_zero_count = self.remaining_bit_count - self.value.bit_length()
        return self.read_bits(2 * leading_zero_count + 1) - 1

    def read_signed(self) -> int:
        """Read a signed Exp-Golomb code, se(v)."""
        code = self.read_unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2


@dataclass(frozen=True)
class SequenceParameters:
    """The fields of an H.264 sequence parameter set (SPS) that determine how frame_num is read and checked."""

    frame_num_bit_count: int
    has_separate_colour_planes: bool
    allows_frame_num_gaps: bool


def skip_scaling_list(reader: BitReader, coefficient_count: int) -> None:
    """Advance `reader` past a scaling list of `coefficient_count` coefficients (H.264, section 7.3.2.1.1.1)."""
    scale = 8
    for _ in range(coefficient_count):
        scale = (scale + reader.read_signed()) % 256
        if scale == 0:
            return


def parse_sps(nal_unit: bytes) -> SequenceParameters:
    """Parse the H.264 sequence parameter set `nal_unit`. Raises ValueError if it is truncated."""
    reader = BitReader(nal_unit[:MAX_SPS_BYTES])
    profile = reader.read_bits(8)
    reader.read_bits(16)  # constraint flags, level_idc
    reader.read_unsigned()  # seq_parameter_set_id
    has_separate_colour_planes = False
    if profile in PROFILES_WITH_CHROMA_FORMAT:
        is_444 = reader.read_unsigned() == 3
        has_separate_colour_planes = is_444 and bool(reader.read_bits(1))
        reader.read_unsigned()  # bit_depth_luma_minus8
        reader.read_unsigned()  # bit_depth_chroma_minus8
        reader.read_bits(1)  # qpprime_y_zero_transform_bypass_flag
        if reader.read_bits(1):  # seq_scaling_matrix_present_flag
            for list_index in range(12 if is_444 else 8):
                if reader.read_bits(1):
                    skip_scaling_list(reader, 16 if list_index < 6 else 64)
    frame_num_bit_count = reader.read_unsigned() + 4
    picture_order_type = reader.read_unsigned()
    if picture_order_type == 0:
        reader.read_unsigned()  # log2_max_pic_order_cnt_lsb_minus4
    elif picture_order_type == 1:
        reader.read_bits(1)  # delta_pic_order_always_zero_flag
        reader.read_signed()  # offset_for_non_ref_pic
        reader.read_signed()  # offset_for_top_to_bottom_field
        for _ in range(reader.read_unsigned()):
            reader.read_signed()  # offset_for_ref_frame
    reader.read_unsigned()  # max_num_ref_frames
    allows_frame_num_gaps = bool(reader.read_bits(1))
    return SequenceParameters(frame_num_bit_count, has_separate_colour_planes, allows_frame_num_gaps)


def parse_frame_num(nal_unit: bytes, parameters: SequenceParameters) -> int:
    """Return frame_num from the header of the H.264 slice `nal_unit`, whose active SPS is `parameters`."""
    reader = BitReader(nal_unit[:MAX_SLICE_HEADER_BYTES])
    reader.read_unsigned()  # first_mb_in_slice
    reader.read_unsigned()  # slice_type
    reader.read_unsigned()  # pic_parameter_set_id
    if parameters.has_separate_colour_planes:
        reader.read_bits(2)  # colour_plane_id
    return reader.read_bits(parameters.frame_num_bit_count)


def split_nal_units(data: bytes, length_size: int | None) -> Iterator[bytes]:
    """Split `data` at length prefixes of `length_size` bytes or, if that is None, at Annex B start codes."""
    if length_size is None:
        yield from data.split(START_CODE)[1:]
        return
    offset = 0
    while offset < len(data):
        start = offset + length_size
        offset = start + int.from_bytes(data[offset:start])
        yield data[start:offset]


def get_nal_type(nal_unit: bytes) -> int:
    """Return nal_unit_type of the H.264 `nal_unit`, or 0 (unspecified) if it is empty."""
    return nal_unit[0] & NAL_TYPE_MASK if nal_unit else 0


def has_zero_run(nal_unit: bytes) -> bool:
    """Return whether part of `nal_unit` was overwritten with zeros. Trailing zeros are valid padding."""
    return ZERO_RUN in nal_unit.rstrip(b"\0")


class H264Checker:
    """Detects gaps in frame_num, which counts reference pictures, and zero-filled slice data."""

    def __init__(self, extradata: bytes) -> None:
        is_avcc = len(extradata) > 8 and extradata[0] == 1
        self.length_size = (extradata[4] & 3) + 1 if is_avcc else None
        self.parameters: SequenceParameters | None = None
        self.expected_frame_nums: set[int] = set()
        self._update_parameters([extradata[8:]] if is_avcc else list(split_nal_units(extradata, None)))

    def check_packet(self, data: bytes, is_keyframe: bool) -> PacketStatus:
        """Check the next packet in decoding order, given its `data` and its `is_keyframe` flag."""
        nal_units = list(split_nal_units(data, self.length_size))
        self._update_parameters(nal_units)
        if nal_units and all(get_nal_type(nal_unit) in METADATA_NAL_TYPES for nal_unit in nal_units):
            return PacketStatus.METADATA_ONLY
        slices = [nal_unit for nal_unit in nal_units if get_nal_type(nal_unit) in SLICE_NAL_TYPES]
        has_lost_data = any(map(has_zero_run, slices))
        with suppress(ValueError):  # the decoder reports a truncated header
            for nal_unit in slices:
                has_lost_data |= self._advance_frame_num(nal_unit, is_keyframe)
        return PacketStatus.DATA_LOST if has_lost_data else PacketStatus.NO_ERROR

    def _update_parameters(self, nal_units: list[bytes]) -> None:
        for nal_unit in nal_units:
            if get_nal_type(nal_unit) == SPS_NAL_TYPE:
                with suppress(ValueError):  # the decoder also keeps the previous SPS
                    self.parameters = parse_sps(nal_unit)

    def _advance_frame_num(self, nal_unit: bytes, is_keyframe: bool) -> bool:
        """Record the frame_num of the slice `nal_unit`, and return whether it follows a gap."""
        if not self.parameters or self.parameters.allows_frame_num_gaps:
            return False
        frame_num = parse_frame_num(nal_unit, self.parameters)
        has_gap = not is_keyframe and bool(self.expected_frame_nums) and frame_num not in self.expected_frame_nums
        is_reference = bool(nal_unit[0] & NAL_REF_IDC_MASK)
        if is_reference:
            self.expected_frame_nums = {frame_num, (frame_num + 1) % (1 << self.parameters.frame_num_bit_count)}
        else:
            self.expected_frame_nums = {frame_num}
        if is_keyframe:
            self.expected_frame_nums.add(1)  # memory_management_control_operation 5 restarts the count
        return has_gap


class HevcChecker:
    """Detects zero-filled slice data. The decoder itself reports missing reference pictures."""

    def __init__(self, extradata: bytes) -> None:
        is_annex_b = extradata.startswith((START_CODE, b"\0" + START_CODE))
        is_hvcc = len(extradata) > HVCC_LENGTH_SIZE_OFFSET and not is_annex_b
        self.length_size = (extradata[HVCC_LENGTH_SIZE_OFFSET] & 3) + 1 if is_hvcc else None

    def check_packet(self, data: bytes, is_keyframe: bool) -> PacketStatus:
        """Check the next packet in decoding order, given its `data` and its `is_keyframe` flag."""
        nal_units = filter(None, split_nal_units(data, self.length_size))
        slices = (nal_unit for nal_unit in nal_units if nal_unit[0] >> 1 < HEVC_FIRST_METADATA_NAL_TYPE)
        return PacketStatus.DATA_LOST if any(map(has_zero_run, slices)) else PacketStatus.NO_ERROR


class Mpeg2Checker:
    """Detects gaps in temporal_reference, which counts the pictures of a GOP in display order."""

    def __init__(self) -> None:
        self.anchor_index: int | None = None  # temporal_reference of the last I or P picture
        self.expected_b_count = 0  # B pictures before that picture that have not arrived yet

    def check_packet(self, data: bytes, is_keyframe: bool) -> PacketStatus:
        """Check the next packet in decoding order, given its `data` and its `is_keyframe` flag."""
        offset = data.find(PICTURE_START_CODE)
        if offset < 0:
            return PacketStatus.NO_ERROR
        header = int.from_bytes(data[offset + 4 : offset + 6])
        picture_index = header >> 6
        picture_type = header >> 3 & 7
        if is_keyframe or picture_type == I_PICTURE or self.anchor_index is None:
            self.anchor_index = picture_index
            self.expected_b_count = 0
            return PacketStatus.NO_ERROR
        if picture_type == B_PICTURE:
            has_gap = (self.anchor_index - picture_index) % TEMPORAL_REFERENCE_MODULUS > MAX_CONSECUTIVE_B_PICTURES
            self.expected_b_count -= 1
        else:
            b_count = (picture_index - self.anchor_index) % TEMPORAL_REFERENCE_MODULUS - 1
            has_gap = self.expected_b_count > 0 or b_count > MAX_CONSECUTIVE_B_PICTURES
            self.anchor_index = picture_index
            self.expected_b_count = b_count
        return PacketStatus.DATA_LOST if has_gap else PacketStatus.NO_ERROR


def create_checker(codec_name: str, extradata: bytes) -> H264Checker | HevcChecker | Mpeg2Checker | None:
    """Return the packet checker for a stream with `codec_name` and `extradata`, or None if the codec has none."""
    match codec_name:
        case "h264":
            return H264Checker(extradata)
        case "hevc":
            return HevcChecker(extradata)
        case "mpeg1video" | "mpeg2video":
            return Mpeg2Checker()
        case _:
            return None
