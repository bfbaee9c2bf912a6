package server

import "github.com/millrace/millrace/internal/system/plainfile"

// The ACL file is the operator's, so it is on the real file system even when the
// data is ephemeral.

// maxUserFileMiB only stops a data file given by mistake.
const maxUserFileMiB = 1024

// ReadUserFile implements command.UserFile.
func (l *loop) ReadUserFile() (string, error) {
	text, err := plainfile.ReadText(l.config.ACLFile, maxUserFileMiB)
	return string(text), err
}

// WriteUserFile implements command.UserFile.
func (l *loop) WriteUserFile(text string) error {
	return plainfile.ReplaceText(l.config.ACLFile, plainfile.Private, []byte(text))
}
