package durable

// upgradeFolder marks a folder of an earlier format as this build's, which keeps
// earlier builds from opening what it is about to write.
func (f *folder) upgradeFolder(version int) error {
	if version == FormatVersion {
		return nil
	}
	const temporary = formatName + ".new"
	if err := f.writeFormat(temporary); err != nil {
		return err
	}
	return f.rename(temporary, formatName)
}

// upgradeAlone turns the newest effects on, if no other member has to apply them.
func (s *State) upgradeAlone() error {
	if !s.node.Alone() || !s.node.Serving() {
		return nil
	}
	s.keyspace.Upgrade()
	return s.Commit()
}
