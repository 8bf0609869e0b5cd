"""Files and frames with named columns of numbers, dates and text, as rows of numbers."""
