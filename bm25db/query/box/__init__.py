"""Reading what a person types into a search box."""
