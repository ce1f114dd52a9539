"""Operations that look across shards."""
