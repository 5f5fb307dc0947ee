/** What the server sends. `browser/document.py` and `browser/folder.py` make these. */

/**
 * What the address names: a folder, an image, or an image as a part of a folder's study.
 * @typedef {{image?: string, folder?: string, isReview?: boolean}} Place
 */
/**
 * @typedef {object} Start
 * @property {Place} place
 * @property {string} home
 * @property {boolean} hasPretrained
 * @property {{name: string, label: string, help: string, isReading: boolean}[]} fields
 */
/** @typedef {"strokes" | "edits" | "regions" | "outlines"} Kind */
/** @typedef {"brush" | "eraser" | "lasso" | "rectangle" | "circle" | "move"} Tool */
/** @typedef {[x: number, y: number]} Point */
/** @typedef {{time: number, z: number}} Plane */
/** @typedef {{number: number, colour: string, low: number, high: number, visible: boolean}} Channel */
/**
 * @typedef {object} ImageFacts
 * @property {string} path
 * @property {string} folder
 * @property {string} name
 * @property {number} width
 * @property {number} height
 * @property {number} depth
 * @property {number[]} times
 * @property {number} levels
 * @property {number} readyLevels
 * @property {number} pixelWidth
 * @property {number} pixelHeight
 * @property {number} planeDistance
 * @property {"micrometer" | "meter" | null} unit
 * @property {string} measureUnit
 * @property {number[] | null} toMap
 * @property {string[]} channelNames
 * @property {Channel[]} channels
 */
/**
 * A class or a region.
 * @typedef {{name: string, colour: string, isDrawn: boolean, share: ?number, score: ?number}} Named
 */
/**
 * @typedef {object} Reports
 * @property {string} stamp
 * @property {{stage: string, done: number, total: number} | null} step
 * @property {string} note
 * @property {string[]} warnings
 * @property {Record<string, string | undefined>} failures By lane: solve, refine or export.
 */
/**
 * The page's own settings for an image, which the server only keeps.
 * @typedef {object} Display
 * @property {Channel[]} channels
 * @property {string} channelsOf The names of the channels when they were set.
 * @property {number} opacity
 * @property {number} brush Its width on the screen.
 * @property {string[]} hidden
 * @property {string[]} suffixes
 * @property {string} stem
 * @property {boolean} count
 * @property {boolean} split
 * @property {string} ring
 * @property {string} positive
 */
/**
 * @typedef {object} Exported
 * @property {Record<string, string | number | null>[]} rows
 * @property {{path: string, name: string, isFile: boolean}[]} files
 */
/**
 * @typedef {object} Counted
 * @property {number} version
 * @property {{name: string, count: number, positive: ?number}[]} classes
 * @property {string} problem
 */
/**
 * @typedef {object} ObjectsInView
 * @property {Record<string, (string | number | boolean | null)[]>} table
 * @property {{row: number, rings: number[][]}[]} outlines
 */
/** @typedef {[value: number, low: number, high: number]} Estimate */
/**
 * @typedef {object} Checks
 * @property {number} count
 * @property {number} answered
 * @property {number} fewest The answers that an interval needs.
 * @property {boolean} isDrawing Whether a study is being labelled or sampled.
 * @property {string} problem
 * @property {string} summary
 * @property {{name: string, share: ?Estimate, text: string}[]} classes
 */
/** @typedef {Plane & {sample: number, number: number, image: string, x: number, y: number, answer: ?string}} CheckPoint */
/** @typedef {{points: CheckPoint[], somethingElse: string, cannotTell: string}} CheckPoints */
/**
 * @typedef {object} DocumentFacts
 * @property {string} name
 * @property {string[]} running
 * @property {boolean} isStopped
 * @property {ImageFacts} image
 * @property {Record<string, string>} options
 * @property {Partial<Display> | null} display
 * @property {string} strokesFile
 * @property {string | null} model
 * @property {boolean} isReview
 * @property {boolean} isPreview
 * @property {boolean} usesIndex
 * @property {boolean} hasResult
 * @property {string} quantity
 * @property {number} drawingVersion
 * @property {number} labelsVersion
 * @property {boolean} canUndo
 * @property {boolean} canRedo
 * @property {[time: number, z: number][]} planes
 * @property {Record<Kind, Named[]>} names
 * @property {(Plane & {number: number, x: number, y: number}) | null} place
 * @property {Checks} checks
 * @property {Counted} counted
 * @property {string} exportStem
 * @property {Exported | null} exported
 */
/** @typedef {Reports & DocumentFacts} State */
/**
 * @typedef {object} FolderFacts
 * @property {boolean} isRunning
 * @property {string} path
 * @property {string} name
 * @property {string | null} parent
 * @property {string[]} folders
 * @property {string[]} outside
 * @property {{path: string, name: string, drawn: string[], error: ?number, verdict: ?string,
 *   shares: {name: string, percent: number}[]}[]} images
 * @property {{name: string, colour: string}[]} classes
 * @property {string | null} model
 * @property {string} results
 * @property {string} commands
 * @property {boolean} isCohort
 * @property {boolean} isOutdated
 * @property {Record<string, string>} options
 */
/** @typedef {Reports & FolderFacts} FolderState */
/** @typedef {{kind: Kind, name: string, rings: number[][], lines: number[][]}} Mark */
/**
 * One use of a tool, in the image's pixels.
 * @typedef {Plane & {kind: Kind, tool: Tool, name: string, size: number, points: Point[]}} Stroke
 */

export {};
