package entries

import "github.com/millrace/millrace/internal/redis/resp"

// ParseDeleteOptions reads "[mode] IDS n id...", in either order.
func ParseDeleteOptions(args [][]byte) (references ReferenceMode, ids [][]byte, err error) {
	for len(args) > 0 {
		switch {
		case references.Parse(args[0]):
			args = args[1:]
		case resp.Is(args[0], "ids") && len(args) > 1:
			n, err := resp.IntArgAtLeast(args[1], 1, resp.Error("ERR Number of IDs must be a positive integer"))
			if err != nil {
				return 0, nil, err
			}
			if n > int64(len(args)-2) {
				return 0, nil, resp.Error("ERR The `numids` parameter must match the number of arguments")
			}
			ids, args = args[2:2+n], args[2+n:]
		default:
			return 0, nil, resp.ErrSyntax
		}
	}
	if ids == nil {
		return 0, nil, resp.Error("ERR IDS option is required")
	}
	return references, ids, nil
}

// IDsSyntax is how a command takes a counted list of IDs.
const IDsSyntax = "IDS numids id [id ...]"
