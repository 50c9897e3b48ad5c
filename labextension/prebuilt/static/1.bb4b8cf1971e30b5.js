"use strict";(self.rspackChunkcodegem_jupyter=self.rspackChunkcodegem_jupyter||[]).push([[1],{24(e,t,o){var r=o(25),n=o.n(r),a=o(26),c=(o.n(a))()(n());c.push([e.id,`#codegem-sidebar {
  --jp-sidebar-min-width: min(380px, 40vw);

  background: var(--jp-layout-color1);
}

#codegem-sidebar,
.codegem-view,
.codegem-docked {
  height: 100%;
}

.codegem-explanation {
  padding: 48px 24px;
  color: var(--jp-ui-font-color2);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.5;
  overflow-wrap: anywhere;
  text-align: center;
}

.codegem-explanation svg {
  width: 36px;
}

.codegem-explanation h3 {
  margin: 8px 0;
  color: var(--jp-ui-font-color1);
}

.codegem-fix {
  padding: 4px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

.codegem-fix button {
  display: inline-flex;
  gap: 6px;
  align-items: center;
  padding: 4px 10px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 6px;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}

.codegem-fix button:hover {
  background: var(--jp-layout-color2);
}

.codegem-fix svg {
  display: block;
  width: 14px;
}

/* Python's highlighter still runs on a prompt; these rules outrank its colours. */
.cm-editor .codegem-prose .cm-line,
.cm-editor .codegem-prose .cm-line span {
  color: var(--jp-content-font-color1);
  font: var(--jp-content-font-size1) / 1.5 var(--jp-content-font-family);
}

.cm-editor .codegem-prose .cm-line :is(.codegem-mark, .codegem-mark span) {
  color: var(--jp-content-link-color);
  font-weight: 600;
}
`,""]),o.d(t,{},{A:c})},26(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var o="",r=void 0!==t[5];return t[4]&&(o+="@supports (".concat(t[4],") {")),t[2]&&(o+="@media ".concat(t[2]," {")),r&&(o+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),o+=e(t),r&&(o+="}"),t[2]&&(o+="}"),t[4]&&(o+="}"),o}).join("")},t.i=function(e,o,r,n,a){"string"==typeof e&&(e=[[null,e,void 0]]);var c={};if(r)for(var i=0;i<this.length;i++){var s=this[i][0];null!=s&&(c[s]=!0)}for(var p=0;p<e.length;p++){var l=[].concat(e[p]);r&&c[l[0]]||(void 0!==a&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=a),o&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=o),n&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=n):l[4]="".concat(n)),t.push(l))}},t}},25(e){e.exports=function(e){return e[1]}},17(e,t,o){o.r(t);var r=o(18),n=o.n(r),a=o(19),c=o.n(a),i=o(20),s=o.n(i),p=o(21),l=o.n(p),d=o(22),u=o.n(d),f=o(23),m=o.n(f),v=o(24),h={};h.styleTagTransform=m(),h.setAttributes=l(),h.insert=s().bind(null,"head"),h.domAPI=c(),h.insertStyleElement=u(),n()(v.A,h);let g=v.A&&v.A.locals?v.A.locals:void 0;o.d(t,{},{default:g})},18(e){var t=[];function o(e){for(var o=-1,r=0;r<t.length;r++)if(t[r].identifier===e){o=r;break}return o}function r(e,r){for(var n={},a=[],c=0;c<e.length;c++){var i=e[c],s=r.base?i[0]+r.base:i[0],p=n[s]||0,l="".concat(s," ").concat(p);n[s]=p+1;var d=o(l),u={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==d)t[d].references++,t[d].updater(u);else{var f=function(e,t){var o=t.domAPI(t);return o.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&o.update(e=t):o.remove()}}(u,r);r.byIndex=c,t.splice(c,0,{identifier:l,updater:f,references:1})}a.push(l)}return a}e.exports=function(e,n){var a=r(e=e||[],n=n||{});return function(e){e=e||[];for(var c=0;c<a.length;c++){var i=o(a[c]);t[i].references--}for(var s=r(e,n),p=0;p<a.length;p++){var l=o(a[p]);0===t[l].references&&(t[l].updater(),t.splice(l,1))}a=s}}},20(e){var t={};e.exports=function(e,o){var r=function(e){if(void 0===t[e]){var o=document.querySelector(e);if(window.HTMLIFrameElement&&o instanceof window.HTMLIFrameElement)try{o=o.contentDocument.head}catch(e){o=null}t[e]=o}return t[e]}(e);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(o)}},22(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},21(e,t,o){e.exports=function(e){var t=o.nc;t&&e.setAttribute("nonce",t)}},19(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(o){var r,n,a;r="",o.supports&&(r+="@supports (".concat(o.supports,") {")),o.media&&(r+="@media ".concat(o.media," {")),(n=void 0!==o.layer)&&(r+="@layer".concat(o.layer.length>0?" ".concat(o.layer):""," {")),r+=o.css,n&&(r+="}"),o.media&&(r+="}"),o.supports&&(r+="}"),(a=o.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),e.styleTagTransform(r,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},23(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}}}]);