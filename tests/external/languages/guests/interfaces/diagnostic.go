// Uses each interface of a diagnostic's world, and says what it got.
package main

import (
	"errors"
	"fmt"

	"accelmon/diagnostic"
	"accelmon/host/ascend"
	"accelmon/host/clocks"
	"accelmon/host/commands"
	"accelmon/host/compute"
	"accelmon/host/counters"
	"accelmon/host/daemon"
	"accelmon/host/endpoints"
	"accelmon/host/events"
	"accelmon/host/files"
	"accelmon/host/health"
	"accelmon/host/incidents"
	"accelmon/host/kernel_log"
	"accelmon/host/log"
	"accelmon/host/owners"
	"accelmon/host/progress"
	"accelmon/host/state"
	"accelmon/wit"
)

type everything struct{}

func must[T, E any](result wit.Result[T, E]) T {
	value, err := result.Get()
	if err != nil {
		panic(err)
	}
	return value
}

func (*everything) Describe() (diagnostic.Description, error) {
	health.Schedule(1)
	description := diagnostic.Describe("0.1.0", "Uses every interface")
	description.Scope = diagnostic.ScopeNode
	return description, nil
}

func useHardware() (diagnostic.Outcome, error) {
	must(clocks.SetMode(0, clocks.ModeQuery))
	profiler := must(counters.Open(0))
	defer profiler.Drop()
	session := must(compute.Open(1))
	defer session.Drop()
	var fault wit.Failure[ascend.Fault]
	if _, err := ascend.RuntimeOpen(2).Get(); !errors.As(err, &fault) {
		return diagnostic.Outcome{}, errors.New("a GPU has Ascend's runtime")
	}
	const found = "counters %s; compute %s; ascend %s"
	reason := fmt.Sprintf(found, profiler.Describe().Provider, session.Describe().Runtime, fault.Cause.Message)
	return diagnostic.Outcome{Verdict: diagnostic.Pass, Reason: reason}, nil
}

func (*everything) Run(run diagnostic.Run) (diagnostic.Outcome, error) {
	if run.Level == 2 {
		return useHardware()
	}
	progress.Report(0.5, "half")
	must(health.RefreshReadings())
	for _, line := range must(kernel_log.Read()) {
		event := kernel_log.NewEvent{Line: line.Id, Kind: "nic", Fault: events.FaultClassNotice, Message: line.Text}
		must(kernel_log.Report(event))
	}
	odd := diagnostic.Outcome{Verdict: diagnostic.Warn, Reason: "the odd one"}
	if err := diagnostic.JudgeDevice(1, odd.Measured("gap", 7, "watts"), false); err != nil {
		return diagnostic.Outcome{}, err
	}
	must(state.Set("host", daemon.Hostname()))
	counts := fmt.Sprintf("%d kinds, %d open, %d owners",
		len(events.Counts()), len(incidents.Current()), len(owners.Current()))
	log.Write(log.LevelDebug, "a string that is not UTF-8 must not trap: caf\xe9")
	log.Write(log.LevelInfo, must(state.Get("host")).Some()+" has "+counts)

	file := fmt.Sprintf("%s %s", must(files.Entries("/sys/site"))[0], must(files.Read("/sys/site/rack")))
	output := must(commands.Run("shout", []byte("quiet")))
	request := endpoints.Request{Method: "POST", Path: "/power", ContentType: "text/plain", Body: []byte("on")}
	response := must(endpoints.Send("bmc", request))
	reason := fmt.Sprintf("file %s; command %s; endpoint %d", file, output.Stdout, response.Status)
	return diagnostic.Outcome{Verdict: diagnostic.Pass, Reason: reason}, nil
}

func init() {
	diagnostic.Export(&everything{})
}

func main() {}
