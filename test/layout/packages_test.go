// Package layout checks that the code and the manual are arranged as they say.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
)

const module = "github.com/millrace/millrace"

var root = os.DirFS("../..")

// filesIn returns the files with a suffix under some folders.
func filesIn(t *testing.T, suffix string, folders ...string) (paths []string) {
	t.Helper()
	for _, folder := range folders {
		must.Succeed(t, fs.WalkDir(root, folder, func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, suffix) {
				paths = append(paths, name)
			}
			return err
		}))
	}
	return paths
}

// nameOf returns what the architecture's table calls the package in a folder.
func nameOf(folder string) string {
	if folder == "." || folder == "" {
		return "millrace"
	}
	return strings.TrimPrefix(folder, "internal/")
}

// listedPackages returns the first column of that table.
func listedPackages() (names []string) {
	_, section, _ := strings.Cut(string(must.Get(fs.ReadFile(root, "docs/architecture.md"))), "## Packages")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(section, -1) {
		names = append(names, strings.Split(row[1], "`, `")...)
	}
	return names
}

// productFiles returns each package's files, without its tests.
func productFiles(t *testing.T) map[string][]*ast.File {
	t.Helper()
	files := map[string][]*ast.File{}
	for _, name := range append(must.Get(fs.Glob(root, "*.go")), filesIn(t, ".go", "cmd", "internal", "millracetest")...) {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), name, must.Get(fs.ReadFile(root, name)), parser.SkipObjectResolution)
			must.Succeed(t, err)
			owner := nameOf(path.Dir(name))
			files[owner] = append(files[owner], file)
		}
	}
	return files
}

func TestImportsPointDownTheArchitectureTable(t *testing.T) {
	listed, packages := listedPackages(), productFiles(t)
	for _, name := range listed {
		if packages[name] == nil {
			t.Errorf("docs/architecture.md lists %s, which is no package", name)
		}
	}
	for name, files := range packages {
		place := slices.Index(listed, name)
		if place < 0 {
			t.Errorf("docs/architecture.md does not list the package %s", name)
		}
		for _, file := range files {
			for _, spec := range file.Imports {
				folder, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
				if used := nameOf(strings.TrimPrefix(folder, "/")); ours && slices.Contains(listed[:max(place, 0)], used) {
					t.Errorf("%s imports %s, which docs/architecture.md lists before it", name, used)
				}
			}
		}
	}
}

func TestTheStateMachineLeavesTheWorldToItsHost(t *testing.T) {
	worldly := regexp.MustCompile(`^(os\.|net\.(Dial|Listen)|time\.(Now|Since|Until|Sleep|After|Tick|NewTi))`)
	listed, packages := listedPackages(), productFiles(t)
	for _, name := range listed[slices.Index(listed, "command"):slices.Index(listed, "config")] {
		for _, file := range packages[name] {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.GoStmt:
					t.Errorf("%s starts a goroutine", name)
				case *ast.SelectorExpr:
					if from, ok := node.X.(*ast.Ident); ok && worldly.MatchString(from.Name+"."+node.Sel.Name) {
						t.Errorf("%s uses %s.%s", name, from.Name, node.Sel.Name)
					}
				}
			}
		}
	}
}
