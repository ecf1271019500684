"""The gate that runs beside an agent."""
