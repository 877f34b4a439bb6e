"""The derived index. It proposes candidates; it never decides what matches."""
