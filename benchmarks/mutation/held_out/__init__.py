"""Do not read these while working on the checker. They show whether it improved on kernels that nobody aimed at."""
