"""What the dashboards count and time, summed up as it happens."""
