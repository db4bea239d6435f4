"""Models of the class given another classifier's scores."""
