// Command bindings is the root of the component. The host calls its exports, never main.
package main

import _ "go.bytecodealliance.org/pkg/wit/exports/wit_exports"

func main() {}
