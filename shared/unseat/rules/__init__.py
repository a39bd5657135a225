"""What may be evicted, and when. The planner and the evictor both ask these rules."""
