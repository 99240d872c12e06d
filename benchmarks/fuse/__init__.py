"""`hotloop fuse` on programs that others wrote."""
