"""The trips, for a real installation to load."""

from trips import define_trips

trip = define_trips().trip
