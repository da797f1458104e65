"""Rules that every row keeps: lookups, linear identities and orders."""
