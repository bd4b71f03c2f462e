"""What is crawled and when: the frontier, its rules, and the seeds."""
