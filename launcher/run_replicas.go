package launcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"syscall"

	"gpubooster/internal/listen"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/supervise/proctree"
)

// replicaVariable tells a launcher that it is the child of another, and which replica it runs.
const replicaVariable = "BOOSTER_REPLICA"

// runReplicas starts this program again for each replica, since a launcher owns all
// descendants of its process. It answers for all of them at the launcher's address.
func (c *RunCommand) runReplicas(ctx, hurry context.Context, plans []*plan.Plan, log *slog.Logger) error {
	claim, err := c.Claim(ctx, ClaimName(plans), log)
	if err != nil {
		return err
	}
	defer claim.Close()
	server, err := listen.Open(ctx, c.ListenAddress, c.WebConfigFile)
	if err != nil {
		return err
	}
	defer server.Close()
	claim.Publish(c.published(server, plans))

	group := &replicaGroup{plans: plans, supervision: &c.SupervisionFlags}
	server.Serve(group.handler(), log)
	log.Info("Supervising replicas", "count", len(plans), "metrics", server.URL()+"/metrics")

	running, stopAll := context.WithCancel(ctx)
	defer stopAll()
	var children sync.WaitGroup
	failures := make([]error, len(plans))
	for i := range plans {
		children.Go(func() {
			if failures[i] = runReplica(running, hurry, i); failures[i] == nil {
				return
			}
			// Replicas that have served go on without the one that gave up.
			if log.Error("A replica has ended", "err", failures[i]); !group.isReady(ctx) {
				stopAll()
			}
		})
	}
	children.Wait()
	for _, p := range plans {
		failures = append(failures, c.EndLeftovers(context.WithoutCancel(ctx), p.Engine.URL, log))
	}
	return errors.Join(failures...)
}

// runReplica returns nil if the replica's launcher stops as it was asked to when ctx ended.
func runReplica(ctx, hurry context.Context, replica int) error {
	cmd, err := proctree.Self(os.Args[1:]...)
	if err != nil {
		return err
	}
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d", replicaVariable, replica))
	// After a SIGKILL no launcher may stay behind, or the next one could not claim its engine.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	proctree.EndWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("replica %d: %w", replica, err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	defer context.AfterFunc(hurry, func() { _ = cmd.Process.Signal(os.Interrupt) })()
	err = cmd.Wait()
	// One that was stopped at once may not have taken over the signal yet.
	if wasStopped := ctx.Err() != nil && !cmd.ProcessState.Exited(); err == nil || wasStopped {
		return nil
	}
	return fmt.Errorf("the launcher of replica %d: %w", replica, err)
}
