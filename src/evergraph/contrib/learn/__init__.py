"""contrib.learn: data sets held in memory, and text and category preprocessing."""
