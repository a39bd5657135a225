"""The flags of every command. Nothing here may import a network library, since every command loads it all."""
