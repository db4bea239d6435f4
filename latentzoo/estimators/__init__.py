"""The scikit-learn classes that users hold."""
