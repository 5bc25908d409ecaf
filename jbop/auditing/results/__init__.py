"""What each job returns: one class with its figures and its stored form."""
