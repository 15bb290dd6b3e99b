"""A back end of plain torch calls: it fuses nothing, and runs wherever torch does."""
