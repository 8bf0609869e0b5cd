"""When does the direct solve beat descent? Measurements, their analysis, and the report."""
