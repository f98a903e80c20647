"""From evidence to a verdict, and from verdicts to alarms."""
