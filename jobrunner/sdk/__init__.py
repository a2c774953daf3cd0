"""What runs inside a stage's process to start it and to carry its reports. Standard library only."""
