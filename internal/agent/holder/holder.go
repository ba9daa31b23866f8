// Package holder keeps an agent's descriptors open while no agent runs.
//
// A bind mount pins a socket's inode, and a socket whose last descriptor has closed can never listen again. So the
// agent gives a copy of each to the holder, a process that only outlives it, and the next agent takes them back.
// The holder knows only names and descriptors. [Run] is that process, and a [Link] is the agent's end.
//
// The two exchange packets on a unix socket, each a verb and a name. A holder begins by sending all that it has. It
// runs for as long as it holds anything, so every later agent must speak this protocol.
package holder
