"""The examples on their whole data sets."""
