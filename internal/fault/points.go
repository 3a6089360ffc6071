package fault

// Point names a procedure and the step of it that has just been done.
type Point string

// The store's points.
const (
	ApplyCommandDone   Point = "apply.command-done"
	ApplyBatchAppended Point = "apply.batch-appended"
	ApplyEntryDone     Point = "apply.entry-done"

	CheckpointSealed         Point = "checkpoint.sealed"
	CheckpointFileSynced     Point = "checkpoint.file-synced"
	CheckpointSegmentsSynced Point = "checkpoint.segments-synced"
	CheckpointCommitted      Point = "checkpoint.committed"
	// CheckpointFileRemoved is also the last step of a trim and of a compaction.
	CheckpointFileRemoved Point = "checkpoint.file-removed"

	TrimApplied Point = "trim.applied"

	CompactionFileCreated Point = "compaction.file-created"
	CompactionFileWritten Point = "compaction.file-written"
	CompactionApplied     Point = "compaction.applied"

	InstallCleared     Point = "install.cleared"
	InstallKeysWritten Point = "install.keys-written"
	InstallFileWritten Point = "install.file-written"
	InstallFilled      Point = "install.filled"
	InstallSwitched    Point = "install.switched"
	InstallOldRemoved  Point = "install.old-files-removed"
)

// The Raft log's points.
const (
	RaftLogJournalWritten Point = "raftlog.journal-written"
	RaftLogJournalSynced  Point = "raftlog.journal-synced"
	RaftLogMoved          Point = "raftlog.moved-to-bolt"
	RaftLogLapChanged     Point = "raftlog.lap-changed"
	RaftLogDrained        Point = "raftlog.drained-for-truncation"
	RaftLogTruncated      Point = "raftlog.truncated"
	// Only a file with over 128 MiB to spare is copied and replaced.
	RaftLogCopied   Point = "raftlog.copied"
	RaftLogReplaced Point = "raftlog.replaced"
)

// Points holds every point.
var Points = []Point{
	ApplyCommandDone, ApplyBatchAppended, ApplyEntryDone,
	CheckpointSealed, CheckpointFileSynced, CheckpointSegmentsSynced, CheckpointCommitted, CheckpointFileRemoved,
	TrimApplied,
	CompactionFileCreated, CompactionFileWritten, CompactionApplied,
	InstallCleared, InstallKeysWritten, InstallFileWritten, InstallFilled, InstallSwitched, InstallOldRemoved,
	RaftLogJournalWritten, RaftLogJournalSynced, RaftLogMoved, RaftLogLapChanged,
	RaftLogDrained, RaftLogTruncated, RaftLogCopied, RaftLogReplaced,
}
