"""Running a job's stages, one supervised process each, and judging how each ended."""
