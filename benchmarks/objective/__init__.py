"""What the default loss does for real encoders on real graphs."""
