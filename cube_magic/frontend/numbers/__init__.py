"""Numbers and vectors: their types and their arithmetic."""
