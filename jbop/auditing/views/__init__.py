"""How results read: a `View` for each job, and the words and page sections that the jobs share."""
