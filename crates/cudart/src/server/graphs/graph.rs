//! Graphs, and the streams that are being captured into them.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::server::commands::Command;
use crate::server::error::{Code, Result, require};
use crate::server::timeline::Stream;

#[derive(Clone)]
pub struct Node {
    pub command: Command,
    /// The handles of the nodes that come before it.
    pub after: Vec<u64>,
}

/// The nodes go by their handles, in the order in which they were added.
#[derive(Clone, Default)]
pub struct Graph(pub IndexMap<u64, Node>);

impl Graph {
    pub fn add(&mut self, handle: u64, node: Node) -> Result {
        require(node.after.iter().all(|before| self.0.contains_key(before)), Code::InvalidValue)?;
        self.0.insert(handle, node);
        Ok(())
    }

    /// The commands under their nodes' handles, in an order that keeps to the dependencies.
    pub fn ordered(&self) -> Result<IndexMap<u64, Command>> {
        let mut waiting: Vec<_> = self.0.values().map(|node| node.after.len()).collect();
        let mut followers = vec![Vec::new(); self.0.len()];
        for (index, node) in self.0.values().enumerate() {
            node.after
                .iter()
                .filter_map(|before| self.0.get_index_of(before))
                .for_each(|before| followers[before].push(index));
        }
        let mut ready: BTreeSet<_> = (0..waiting.len()).filter(|index| waiting[*index] == 0).collect();
        let mut ordered = IndexMap::new();
        while let Some(index) = ready.pop_first() {
            ordered.extend(self.0.get_index(index).map(|(handle, node)| (*handle, node.command.clone())));
            for &follower in &followers[index] {
                waiting[follower] -= 1;
                if waiting[follower] == 0 {
                    ready.insert(follower);
                }
            }
        }
        require(ordered.len() == self.0.len(), Code::InvalidValue)?;
        Ok(ordered)
    }
}

/// A place in a graph that is being captured. The next node comes after these.
#[derive(Clone)]
struct Place {
    graph: u64,
    after: Vec<u64>,
}

#[derive(Default)]
pub struct Graphs {
    pub all: FxHashMap<u64, Graph>,
    pub instances: FxHashMap<u64, IndexMap<u64, Command>>,
    streams: FxHashMap<Stream, Place>,
    events: FxHashMap<u64, Place>,
}

impl Graphs {
    pub fn get(&mut self, handle: u64) -> Result<&mut Graph> {
        Ok(self.all.get_mut(&handle).ok_or(Code::InvalidValue)?)
    }

    pub fn node(&mut self, handle: u64) -> Result<&mut Node> {
        Ok(self.all.values_mut().find_map(|graph| graph.0.get_mut(&handle)).ok_or(Code::InvalidValue)?)
    }

    pub fn is_capturing(&self, stream: Stream) -> bool {
        self.streams.contains_key(&stream)
    }

    pub fn begin(&mut self, stream: Stream, graph: u64) -> Result {
        require(stream.number != 0, Code::StreamCaptureUnsupported)?;
        require(!self.is_capturing(stream), Code::IllegalState)?;
        self.all.insert(graph, Graph::default());
        self.streams.insert(stream, Place { graph, after: Vec::new() });
        Ok(())
    }

    /// Returns the graph.
    pub fn end(&mut self, stream: Stream) -> Result<u64> {
        let graph = self.streams.get(&stream).ok_or(Code::IllegalState)?.graph;
        self.streams.retain(|_, place| place.graph != graph);
        self.events.retain(|_, place| place.graph != graph);
        Ok(graph)
    }

    pub fn capture(&mut self, stream: Stream, node: u64, command: Command) -> Result {
        let place = self.streams.get_mut(&stream).ok_or(Code::IllegalState)?;
        let (graph, after) = (place.graph, std::mem::replace(&mut place.after, vec![node]));
        self.get(graph)?.add(node, Node { command, after })
    }

    /// Has the event stand for the stream's place. Returns false if the stream is not being captured.
    pub fn mark(&mut self, stream: Stream, event: u64) -> bool {
        self.events.remove(&event);
        self.events.extend(self.streams.get(&stream).map(|place| (event, place.clone())));
        self.is_capturing(stream)
    }

    /// Has the stream go on from the event's place too. Returns false if the event has none.
    pub fn join(&mut self, stream: Stream, event: u64) -> bool {
        let Some(place) = self.events.get(&event) else { return false };
        let own = self.streams.entry(stream).or_insert(Place { graph: place.graph, after: Vec::new() });
        own.after.extend(&place.after);
        own.after.sort_unstable();
        own.after.dedup();
        true
    }
}
