"""What Python, NumPy, SciPy, scikit-learn, matplotlib and others have dropped or changed."""
