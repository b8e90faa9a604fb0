"""What the user says about a posterior, in one form whatever way it was written."""
