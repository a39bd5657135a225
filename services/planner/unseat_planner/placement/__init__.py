"""Where an evicted pod's replacement lands, and whether that makes the move worth it."""
