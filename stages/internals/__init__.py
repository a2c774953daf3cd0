"""Every patch of torch and Triton, and every private name of theirs. Look here first when a release breaks."""
