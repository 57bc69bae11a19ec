"""Face detection and tracking, mouth crops, lip activity and active speaker detection."""
