"""Who is calling: a credential goes in, and a principal comes out."""
