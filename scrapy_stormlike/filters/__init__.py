"""What URL filters and parse filters share: chain files, rule files and Java's patterns."""
