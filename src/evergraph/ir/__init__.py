"""The compiler's language: primitives as data. It knows no back end."""
