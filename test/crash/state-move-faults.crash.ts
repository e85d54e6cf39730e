// Here its faults also strike a move back to a former store.
import "../state/move/move.test.js";
