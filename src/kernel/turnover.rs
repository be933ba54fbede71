//! Finds the kernels that lost time and those that gained it at one place in the sequence of launches.

use std::collections::{BTreeMap, HashMap};

use super::sides::{Rows, Side, Sides};
use super::work::Work;

/// A kernel that keeps its name and count has taken over a neighbour's work, or given some up, from this ratio on.
const MIN_TIME_RATIO: f64 = 1.05;

/// A kernel on one side or on both.
#[derive(Clone, Copy)]
struct Node {
    base: Option<usize>,
    head: Option<usize>,
    loses: bool,
    gains: bool,
    /// It came, left or changed its count. Other kernels change only in time.
    is_moved: bool,
    shares_loop: bool,
}

struct Graph<'s, 'a> {
    sides: &'s Sides<'a>,
    nodes: Vec<Node>,
    /// The node of each of the base's rows. Head's rows are the first nodes.
    of_base: Vec<usize>,
}

/// Each place has a kernel that lost time and one that gained some. Where the order is unknown, there is one place.
pub fn places(sides: &Sides) -> Vec<Rows> {
    let graph = Graph::new(sides);
    let mut sets = Sets::new(graph.nodes.len());
    let mut members: Vec<_> = (0..graph.nodes.len()).filter(|&node| graph.nodes[node].is_moved).collect();
    if sides.has_order() {
        graph.join_by_place(&members, &mut sets);
        graph.add_absorbing_neighbours(&mut members, &mut sets);
    } else {
        members.retain(|&node| graph.nodes[node].is_one_sided());
        for pair in members.windows(2) {
            sets.join(pair[0], pair[1]);
        }
    }
    let mut places = BTreeMap::<usize, Vec<Node>>::new();
    for node in members {
        places.entry(sets.find(node)).or_default().push(graph.nodes[node]);
    }
    let is_turnover = |nodes: &Vec<Node>| {
        nodes.len() > 1 && nodes.iter().any(|node| node.loses) && nodes.iter().any(|node| node.gains)
    };
    let rows = |nodes: Vec<Node>| Rows {
        base: nodes.iter().filter_map(|node| node.base).collect(),
        head: nodes.iter().filter_map(|node| node.head).collect(),
    };
    places.into_values().filter(is_turnover).map(rows).collect()
}

impl Node {
    fn new(sides: &Sides, base: Option<usize>, head: Option<usize>) -> Self {
        let mut node = Self { base, head, loses: false, gains: false, is_moved: false, shares_loop: false };
        let (before, now) = (base.map(|row| &sides.base.rows[row]), head.map(|row| &sides.head.rows[row]));
        if !before.or(now).is_some_and(|work| work.key.is_kernel()) {
            return node;
        }
        let time = |work: Option<&Work>| work.map_or(0.0, Work::time_ns);
        let is_unsettled = before.iter().chain(&now).any(|work| work.launches.is_unsettled());
        node.shares_loop = before.iter().chain(&now).any(|work| work.shares_loop);
        // A benchmark that times kernels one after another moves no work between them.
        node.is_moved =
            is_unsettled || before.zip(now).is_none_or(|(before, now)| node.shares_loop && !before.has_count_of(now));
        let ratio = if node.is_moved { 1.0 } else { MIN_TIME_RATIO };
        node.loses = is_unsettled || now.is_none() || time(before) > time(now) * ratio;
        node.gains = is_unsettled || before.is_none() || time(now) > time(before) * ratio;
        node
    }

    fn is_one_sided(self) -> bool {
        self.base.is_none() || self.head.is_none()
    }
}

impl<'s, 'a> Graph<'s, 'a> {
    fn new(sides: &'s Sides<'a>) -> Self {
        let partners = sides.head.partners.iter().enumerate();
        let mut nodes: Vec<_> = partners.map(|(head, &base)| Node::new(sides, base, Some(head))).collect();
        let mut of_base = Vec::new();
        for (base, partner) in sides.base.partners.iter().enumerate() {
            of_base.push(partner.unwrap_or(nodes.len()));
            if partner.is_none() {
                nodes.push(Node::new(sides, Some(base), None));
            }
        }
        Self { sides, nodes, of_base }
    }

    /// Each neighbour on either side, and whether it comes before the node.
    fn neighbours(&self, node: usize) -> Vec<(usize, bool)> {
        let around = |side: &Side, row: Option<usize>| -> Vec<(usize, bool)> {
            let Some(row) = row else { return Vec::new() };
            let before = side.before[row].iter().map(|&other| (other, true));
            before.chain(side.after[row].iter().map(|&other| (other, false))).collect()
        };
        let mut all = around(&self.sides.head, self.nodes[node].head);
        for (row, is_before) in around(&self.sides.base, self.nodes[node].base) {
            all.push((self.of_base[row], is_before));
        }
        all
    }

    /// Kernels are at one place if they are neighbours, or stand on the same side of a kernel that stayed.
    fn join_by_place(&self, moved: &[usize], sets: &mut Sets) {
        let mut first_beside = HashMap::new();
        for &node in moved {
            for (neighbour, is_before) in self.neighbours(node) {
                let is_moved = self.nodes[neighbour].is_moved;
                let other =
                    if is_moved { neighbour } else { *first_beside.entry((neighbour, is_before)).or_insert(node) };
                sets.join(node, other);
            }
        }
        // Where every kernel was renamed, none is left to tell places by.
        if first_beside.is_empty() {
            for pair in moved.windows(2) {
                sets.join(pair[0], pair[1]);
            }
        }
    }

    /// A kernel may keep its name while a neighbour is fused into it, or split from it.
    fn add_absorbing_neighbours(&self, members: &mut Vec<usize>, sets: &mut Sets) {
        // Where as many kernels came as left, they account for each other.
        let mut surplus = HashMap::<usize, isize>::new();
        for &node in members.iter() {
            let Node { base, head, .. } = self.nodes[node];
            *surplus.entry(sets.find(node)).or_default() += isize::from(head.is_some()) - isize::from(base.is_some());
        }
        let mut unmatched = members.clone();
        unmatched.retain(|&node| {
            self.nodes[node].is_one_sided() && self.nodes[node].shares_loop && surplus[&sets.find(node)] != 0
        });
        let mut absorbing = Vec::new();
        for node in unmatched {
            let has_left = self.nodes[node].head.is_none();
            for (neighbour, _) in self.neighbours(node) {
                let other = self.nodes[neighbour];
                if !other.is_moved && other.shares_loop && if has_left { other.gains } else { other.loses } {
                    sets.join(node, neighbour);
                    absorbing.push(neighbour);
                }
            }
        }
        members.extend(absorbing);
        members.sort_unstable();
        members.dedup();
    }
}

/// Disjoint sets of numbers, each of which goes by its least member.
struct Sets(Vec<usize>);

impl Sets {
    fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}
