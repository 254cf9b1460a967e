"""Records as flat token arrays, and spans in token and character offsets."""
