"""The release's number, apart from the package's front so that every layer may read it."""

VERSION = "0.1.0"
