"""What is said and when: emission scores, Viterbi search, forced alignment and grammar decoding."""
