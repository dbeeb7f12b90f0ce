// Command demo delivers an example application through two environments, to three real API servers, with the built lading
// binary. With -keep it then leaves everything running.
package main

import (
	"flag"

	"lading.dev/lading/test/testenv"
)

func main() {
	keep := flag.Bool("keep", false, "leave the registry, hub and clusters running until interrupted")
	flag.Parse()

	session := testenv.NewSession()
	defer session.Close()
	s := startSite(session)
	s.enrollCluster("lab", dev, "env=dev")
	s.enrollCluster("north", production, "env=prod")
	s.enrollCluster("south", production, "env=prod,ring=canary")
	s.releaseApplication()
	if *keep {
		s.printUsage()
		<-session.Context().Done()
	} else {
		s.promoteChange()
		s.refuseUnsigned()
	}
	printHeading("Cleaning up")
}
