"""From summaries to intervals: one class for each method, built on `jbop.stats`."""
