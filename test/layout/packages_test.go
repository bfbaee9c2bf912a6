// Package layout checks that the code and the manual are arranged as they say.
package layout

import (
	"go/ast"
	"go/format"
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

// listedFolders returns the first column of the architecture's table.
func listedFolders() (names []string) {
	_, section, _ := strings.Cut(string(must.Get(fs.ReadFile(root, "docs/architecture.md"))), "## Folders")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(section, -1) {
		names = append(names, row[1])
	}
	return names
}

// A source is one file of the product.
type source struct {
	*ast.File
	path   string
	pkg    string // such as "command/lists"
	folder string // such as "command"
}

// sources returns the files under internal, without tests.
func sources(t *testing.T) (all []source) {
	t.Helper()
	for _, name := range filesIn(t, ".go", "internal") {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), name, must.Get(fs.ReadFile(root, name)), parser.SkipObjectResolution)
			must.Succeed(t, err)
			pkg := strings.TrimPrefix(path.Dir(name), "internal/")
			all = append(all, source{file, name, pkg, folderOf(pkg)})
		}
	}
	return all
}

func folderOf(pkg string) string {
	folder, _, _ := strings.Cut(pkg, "/")
	return folder
}

// internalImports returns the packages under internal that a file uses.
func (s source) internalImports() (packages []string) {
	for _, spec := range s.Imports {
		if pkg, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module+"/internal/"); ours {
			packages = append(packages, pkg)
		}
	}
	return packages
}

func TestImportsPointDownTheArchitectureTable(t *testing.T) {
	listed := listedFolders()
	var present []string
	for _, entry := range must.Get(fs.ReadDir(root, "internal")) {
		present = append(present, entry.Name())
	}
	if !slices.Equal(slices.Sorted(slices.Values(listed)), present) {
		t.Fatalf("docs/architecture.md lists %v, but internal has %v", listed, present)
	}
	for _, file := range sources(t) {
		for _, used := range file.internalImports() {
			if slices.Index(listed, folderOf(used)) < slices.Index(listed, file.folder) {
				t.Errorf("%s imports %s, which docs/architecture.md lists above it", file.path, used)
			}
		}
	}
}

func TestTheStateMachineLeavesTheWorldToItsHost(t *testing.T) {
	worldly := regexp.MustCompile(`^(os\.|net\.(Dial|Listen)|time\.(Now|Since|Until|Sleep|After|Tick|NewTi))`)
	for _, file := range sources(t) {
		if !slices.Contains([]string{"command", "engine", "lua", "state", "redis"}, file.folder) {
			continue
		}
		for node := range ast.Preorder(file.File) {
			switch node := node.(type) {
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", file.path)
			case *ast.SelectorExpr:
				if from, ok := node.X.(*ast.Ident); ok && worldly.MatchString(from.Name+"."+node.Sel.Name) {
					t.Errorf("%s uses %s.%s", file.path, from.Name, node.Sel.Name)
				}
			}
		}
	}
}

// A family counts as one on data unless it is named here, so that a new one is checked too.
func TestCommandsOnDataSeeOnlyTheirCall(t *testing.T) {
	aboutTheServer := []string{"access", "channels", "connection", "introspection", "replication", "scripting", "server"}
	for _, file := range sources(t) {
		family, isFamily := strings.CutPrefix(file.pkg, "command/")
		if !isFamily || slices.Contains(aboutTheServer, family) {
			continue
		}
		for _, used := range file.internalImports() {
			if slices.Contains([]string{"network", "replica", "storage"}, folderOf(used)) ||
				slices.Contains(aboutTheServer, strings.TrimPrefix(used, "command/")) {
				t.Errorf("%s imports %s", file.path, used)
			}
		}
		for node := range ast.Preorder(file.File) {
			if field, ok := node.(*ast.SelectorExpr); ok && (field.Sel.Name == "Engine" || field.Sel.Name == "Session") {
				t.Errorf("%s uses the %s", file.path, field.Sel.Name)
			}
		}
	}
}

func TestNoHeaderOfAnIfOrSwitchChangesState(t *testing.T) {
	for _, file := range sources(t) {
		for node := range ast.Preorder(file.File) {
			var header ast.Stmt
			switch node := node.(type) {
			case *ast.IfStmt:
				header = node.Init
			case *ast.SwitchStmt:
				header = node.Init
			}
			if header != nil && changesState(header) {
				var text strings.Builder
				must.Succeed(t, format.Node(&text, token.NewFileSet(), header))
				t.Errorf("%s: give %q a line of its own", file.path, text.String())
			}
		}
	}
}

// changesState allows a declaration, and an assignment to plain variables, as in "if err = f(); ...".
func changesState(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return !ok || assignment.Tok != token.DEFINE && (assignment.Tok != token.ASSIGN || slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		_, plain := target.(*ast.Ident)
		return !plain
	}))
}
